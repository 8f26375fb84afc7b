import js from "@eslint/js";
import globals from "globals";

const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"];

export default [
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    files: ["console/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-console": "error",
      "no-restricted-globals": ["error", "event", "name", "status", "open", "close", "top", "length", "confirm"],
      "no-restricted-properties": [
        "error",
        ...MARKUP_SINKS.map((property) => ({ property, message: "Build nodes with h(), so that text stays text." })),
      ],
    },
  },
  { files: ["tests/**", "eslint.config.js"], languageOptions: { globals: globals.node } },
  // Browser tests also hold functions that run in the page.
  { files: ["tests/console/**"], languageOptions: { globals: globals.browser } },
];

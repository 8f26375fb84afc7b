// The running fleet that the browser tests use. docs/console.md describes the variables.

/** @param {"CONSOLE_URL" | "CONSOLE_TOKEN" | "MEMBER_KUBECONFIGS" | "CONSOLE_OIDC_URL" | "CONSOLE_TEAM_TOKEN" | "CONSOLE_TEAM_NAMESPACE" | "SPARE_KUBECONFIG"} variable */
export function setting(variable) {
  const value = process.env[variable];
  if (!value) throw new Error(`${variable} is not set. The browser tests need a running fleet; see docs/console.md.`);
  return value;
}

/** Long enough for real Karmada on a busy machine. Nothing waits this long unless it fails. */
export const PATIENCE_MS = 120_000;

/** The options of a test that the stand-in cannot serve. */
export const ON_REAL_KARMADA = { skip: !process.env.KARMADA_BIN && "it needs real Karmada" };

/** @typedef {{name: string, text: string}} ManifestFile */

/**
 * Reads UTF-8, or UTF-16 with a byte order mark, as kubectl does.
 * @param {File} file
 * @returns {Promise<ManifestFile>}
 */
export async function readManifestFile(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()] ?? "utf-8";
  try {
    return { name: file.name, text: new TextDecoder(encoding, { fatal: true }).decode(bytes) };
  } catch {
    throw new Error(`${file.name} is not a text file.`);
  }
}

const SEPARATOR = "\n---\n";

/**
 * Adds files to a list. One whose name is taken gets a number, as files of two folders may share a name.
 * @param {ManifestFile[]} files
 * @param {ManifestFile[]} added
 */
export function withFiles(files, added) {
  const all = [...files];
  for (const { name, text } of added) {
    if (all.some((file) => file.text === text)) continue;
    let unique = name;
    for (let number = 2; all.some((file) => file.name === unique); number++) unique = `${name} (${number})`;
    all.push({ name: unique, text });
  }
  return all;
}

/** @param {ManifestFile[]} files */
export const joinManifests = (files) => files.map(({ text }) => text).join(SEPARATOR);

/**
 * Turns each place that a message gives in the joined files into a file's name and its own line.
 * @param {string} message
 * @param {ManifestFile[]} files
 */
export const placedInFiles = (message, files) =>
  message.replace(/(?:document \d+, )?\bline (\d+)/g, (place, number) => {
    let line = Number(number);
    for (const { name, text } of files) {
      const length = (text + SEPARATOR).split("\n").length - 1;
      if (line <= length) return `${name}, line ${line}`;
      line -= length;
    }
    return place;
  });

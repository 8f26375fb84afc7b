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

/**
 * The files as one stream of documents, and the line on which each begins there, since findings count those lines.
 * @param {ManifestFile[]} files
 */
export function joinManifests(files) {
  const separator = "\n---\n";
  let line = 1;
  const firstLines = files.map(({ text }) => {
    const first = line;
    line += (text + separator).split("\n").length - 1;
    return first;
  });
  return { text: files.map((it) => it.text).join(separator), firstLines };
}

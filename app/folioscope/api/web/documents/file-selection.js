// Converts selected or dropped files to `{ name, isSingleFile, open }`, with the same names as the command line.

/** Like the command line, this ignores a directory's hidden, lock and temporary files. */
function isIncluded(path) {
  return !/\/(\.|~\$|(Thumbs\.db|desktop\.ini)$|[^/]*\.(tmp|crdownload|part)$)/i.test(path);
}

/** Names are relative to the selected directory, so that a later sync of it matches the document. */
function stripRootDirectory(path) {
  return path.slice(path.indexOf("/") + 1);
}

export function listSelectedFiles(files) {
  return files
    .filter((file) => isIncluded(file.webkitRelativePath))
    .map((file) => ({
      name: stripRootDirectory(file.webkitRelativePath) || file.name,
      isSingleFile: !file.webkitRelativePath,
      open: async () => file,
    }));
}

export async function listDroppedFiles(transfer) {
  // The items can be read only during the event, so before anything is awaited.
  const items = [...transfer.items].filter(({ kind }) => kind === "file");
  const fileLists = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry ? listEntryFiles(entry, items.length > 1) : listSelectedFiles([item.getAsFile()]);
  });
  return (await Promise.all(fileLists)).flat();
}

/** With `keepRoot`, two dropped directories cannot give two files the same name. */
async function listEntryFiles(entry, keepRoot) {
  const path = entry.fullPath.slice(1);
  if (!isIncluded(path)) return [];
  const name = keepRoot ? path : stripRootDirectory(path);
  const open = () => new Promise((resolve, reject) => entry.file(resolve, reject));
  if (entry.isFile) return [{ name, isSingleFile: !path.includes("/"), open }];
  try {
    const children = await readDirectoryEntries(entry);
    return (await Promise.all(children.map((child) => listEntryFiles(child, keepRoot)))).flat();
  } catch (error) {
    return [{ name, open: () => Promise.reject(error) }]; // reported like any file that cannot be read
  }
}

async function readDirectoryEntries(directory) {
  const reader = directory.createReader();
  const entries = [];
  for (;;) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return entries;
    entries.push(...batch);
  }
}

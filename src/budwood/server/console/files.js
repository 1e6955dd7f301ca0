// Pictures from the user's device: choosing, dropping, and sending them in requests of a size the server takes.

import { h } from "./dom.js";

const PICTURE = /\.(jpe?g|png|webp|gif|bmp|tiff?|hei[cf]|avif)$/i;
const PART_BYTES = 1024; // room for a file's headers in a form
const FORM_BYTES = 4096;
const MOST_FILES = 500; // a request

const wanted = (file) => !file.name.startsWith(".") && (PICTURE.test(file.name) || file.type.startsWith("image/"));

/** Open the file chooser, and give `use` a list of { file, folder }. */
export function choose(use, { multiple = true, folder = false } = {}) {
  const input = h("input", { type: "file", accept: !folder && "image/*,.heic", multiple, webkitdirectory: folder });
  input.onchange = () => {
    const files = [...input.files].filter((file) => !folder || wanted(file));
    use(files.map((file) => ({ file, folder: file.webkitRelativePath.split("/").at(-2) })));
  };
  input.click();
}

/** Let `node` take dropped files and folders, which `use` gets as from `choose`. */
export function acceptDrops(node, use) {
  node.addEventListener("dragover", () => node.classList.add("dropping"));
  node.addEventListener("dragleave", () => node.classList.remove("dropping"));
  node.addEventListener("drop", async ({ dataTransfer }) => {
    node.classList.remove("dropping");
    const items = [...dataTransfer.items].filter((item) => item.kind === "file");
    const found = items.map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry?.isDirectory ? readFolder(entry) : [{ file: item.getAsFile() }];
    });
    use((await Promise.all(found)).flat());
  });
  return node;
}

async function readFolder(folder) {
  const [reader, found] = [folder.createReader(), []];
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found;
    for (const entry of entries) {
      if (entry.isDirectory) found.push(...(await readFolder(entry)));
      else {
        const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
        if (wanted(file)) found.push({ file, folder: folder.name });
      }
    }
  }
}

export const fits = (file, limit) => file.size + PART_BYTES + FORM_BYTES <= limit;

/** Files that each fit, in as few requests of `limit` bytes as their order allows. */
export function batches(files, limit) {
  const all = [];
  let room = 0;
  for (const file of files) {
    if (file.size + PART_BYTES > room || all.at(-1).length === MOST_FILES) {
      all.push([]);
      room = limit - FORM_BYTES;
    }
    all.at(-1).push(file);
    room -= file.size + PART_BYTES;
  }
  return all;
}

// A file that is dropped beside its target must not replace the page.
for (const kind of ["dragover", "drop"]) window.addEventListener(kind, (event) => event.preventDefault());

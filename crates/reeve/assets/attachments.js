// Lets a person paste or drop files onto a form that has a field for them.

const fileField = () => document.querySelector("input[type=file]");

/** What each field holds. The browser's own dialogue replaces its files, and these are put back. */
const held = new WeakMap();

function hold(field, files) {
  held.set(field, files);
  const all = new DataTransfer();
  for (const file of files) all.items.add(file);
  field.files = all.files;
  const item = (file) => {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: `Remove ${file.name}` });
    button.addEventListener("click", () => {
      hold(field, files.filter((other) => other !== file));
      field.focus();
    });
    return button;
  };
  field.form.querySelector(".attached").replaceChildren(...files.map(item));
}

function add(event, files) {
  const field = fileField();
  if (!field || files.length === 0) return;
  event.preventDefault();
  hold(field, [...field.files, ...files]);
}

addEventListener("change", ({ target }) => {
  if (target !== fileField()) return;
  const earlier = held.get(target) ?? [];
  const isNew = (file) => !earlier.some((other) => other.name === file.name && other.lastModified === file.lastModified);
  hold(target, [...earlier, ...[...target.files].filter(isNew)]);
});

// A spreadsheet's cells come as text and as a picture, and the text is what is meant.
addEventListener("paste", (event) => event.clipboardData.types.includes("text/plain") || add(event, event.clipboardData.files));
addEventListener("drop", (event) => add(event, event.dataTransfer.files));
addEventListener("dragover", (event) => fileField() && event.dataTransfer.types.includes("Files") && event.preventDefault());

const upload = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, content: reader.result.slice(reader.result.lastIndexOf(",") + 1) });
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });

const MAX_BYTES = 10 << 20;

/** The part of a request's body that holds the form's files. Throws what to tell the person. */
export async function attachmentsIn(form) {
  const files = [...(form.querySelector("input[type=file]")?.files ?? [])];
  if (files.reduce((sum, file) => sum + file.size, 0) > MAX_BYTES) throw new RangeError("The attachments may have 10 MiB together.");
  const unreadable = () => Promise.reject(new RangeError("An attachment cannot be read. A folder cannot be attached."));
  return files.length ? { attachments: await Promise.all(files.map(upload)).catch(unreadable) } : {};
}

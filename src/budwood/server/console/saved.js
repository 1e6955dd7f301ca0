// Small things that this browser remembers. Without storage they last until the page is closed.

export function recall(name, otherwise) {
  try {
    return JSON.parse(localStorage.getItem(`budwood.${name}`)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

export function remember(name, value) {
  try {
    localStorage.setItem(`budwood.${name}`, JSON.stringify(value));
  } catch {
    // Storage is full or switched off.
  }
}

// Enables the button of each `.share` block. Without this script the text can still be selected.

const LABEL_RESET_DELAY_MS = 2000;
const touchQuery = matchMedia("(pointer: coarse)");

async function shareText(paragraph, button) {
  const text = paragraph.textContent.trim();
  if (touchQuery.matches && navigator.share) return navigator.share({ text }).catch(() => {});
  getSelection().selectAllChildren(paragraph);
  // `navigator.clipboard` exists only over HTTPS.
  const clipboardWrite = navigator.clipboard?.writeText(text).then(() => true, () => false);
  const isCopied = (await clipboardWrite) || document.execCommand("copy");
  button.textContent = isCopied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), LABEL_RESET_DELAY_MS);
}

for (const block of document.querySelectorAll(".share")) {
  const paragraph = block.querySelector("p");
  const link = block.querySelector("a");
  const button = block.querySelector("button");
  link.textContent = link.href;
  button.hidden = false;
  if (touchQuery.matches && navigator.share) button.textContent = "Share";
  button.addEventListener("click", () => shareText(paragraph, button));
}

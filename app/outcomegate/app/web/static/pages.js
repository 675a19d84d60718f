// Every page works without this file. It only avoids some page loads.

async function fetchElement(url, selector) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} returned ${response.status}`);
  return new DOMParser().parseFromString(await response.text(), "text/html").querySelector(selector);
}

// Load a span's content when its row is expanded.
document.addEventListener("toggle", async ({ target }) => {
  const link = target.open && target.querySelector(":scope > a.span-content");
  if (link) link.replaceWith(await fetchElement(link.href, ".span-content"));
}, true);

function expandLinkedSpan() {
  const spanRow = document.getElementById(location.hash.slice(1));
  if (spanRow instanceof HTMLDetailsElement) {
    spanRow.open = true;
    spanRow.querySelector("summary").focus({ preventScroll: true });
  }
}
addEventListener("hashchange", expandLinkedSpan);
expandLinkedSpan();

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
  const menu = event.key === "Escape" && document.querySelector(".menu[open] > summary");
  if (menu) {
    menu.parentElement.open = false;
    menu.focus();
  }
});

// Omit empty fields from the query string.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method !== "get") return;
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
}, true);

const statusNotice = document.querySelector("[data-waiting]");
async function pollForTrials() {
  try {
    const latest = await fetchElement(location.href, "[data-waiting]");
    if (!latest) return location.reload();
    if (latest.textContent !== statusNotice.textContent) statusNotice.textContent = latest.textContent;
  } catch {
    statusNotice.textContent = "The server does not respond, or has restarted. Reload to sign in again.";
  }
  setTimeout(pollForTrials, 2000);
}
if (statusNotice) setTimeout(pollForTrials, 2000);

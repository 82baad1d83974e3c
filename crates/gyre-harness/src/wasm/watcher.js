// Runs first in each page, and reports what a WebDriver would be asked for: the console and #tests_done.
(() => {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/_xharness/watcher`);
  const early = [];
  const send = (text) => (socket.readyState === socket.CONNECTING ? early.push(text) : socket.send(text));
  socket.onopen = () => early.splice(0).forEach(send);
  const log = (level, payload) => send(JSON.stringify({ method: `console.${level}`, payload }));

  const show = (value) => {
    if (value instanceof Error) return `${value}\n${value.stack}`;
    try {
      return typeof value === "object" ? JSON.stringify(value) : String(value);
    } catch {
      return Object.prototype.toString.call(value);
    }
  };
  for (const level of ["log", "info", "debug", "trace", "warn", "error"]) {
    const original = console[level];
    console[level] = (...values) => {
      log(level, values.map(show).join(" "));
      original.apply(console, values);
    };
  }
  addEventListener("error", (event) => log("error", `Uncaught ${show(event.error ?? event.message)}`));
  addEventListener("unhandledrejection", (event) => log("error", `Uncaught (in promise) ${show(event.reason)}`));

  let reported;
  new MutationObserver(() => {
    const code = document.getElementById("tests_done")?.textContent.trim();
    if (code !== reported && /^-?\d+$/.test(code)) send((reported = code));
  }).observe(document, { childList: true, subtree: true, characterData: true, attributeFilter: ["id"] });
})();

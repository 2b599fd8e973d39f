// The frame around the pages: routes, signing in, and keeping what is shown fresh.
import { ApiError, get, hasToken, setToken } from "./api.js";
import { clusterPage } from "./cluster.js";
import { h, patch } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { forget } from "./inventory.js";
import { trafficPage } from "./traffic.js";
import { empty, notice } from "./widgets.js";

const shortestPause = 1000;
const longestPause = 60_000;
// A tab rests this many times as long as a read took, so a large fleet costs the server little.
const restFactor = 5;
const clusterName = /^projects\/\w[\w.:-]*\/locations\/[\w-]+\/clusters\/[\w-]+$/;

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
let visit = new AbortController();
let path = "";
/** @type {Page} */
let page;
/** @type {Fleet} */
let fleet = {};
/** What each failing loader last said. @type {Map<unknown, string>} */
let failures = new Map();
/** Set while a token is being asked for. @type {{refusal: string} | undefined} */
let signIn;

function open() {
  visit.abort();
  visit = new AbortController();
  failures = new Map();
  signIn = undefined;
  path = location.hash.slice(2).split("?")[0];
  if (path === "") page = fleetPage();
  else if (path === "traffic") page = trafficPage();
  else if (clusterName.test(path)) page = clusterPage(path);
  else page = { title: "No such page", loaders: [], render: () => empty("No such page", h("a", { href: "#/" }, "Go to the fleet")) };
  document.title = `${page.title} · Windlass`;
  for (const load of [loadFleet, ...page.loaders]) void poll(load, visit.signal);
  draw();
}

/** @param {AbortSignal} signal */
async function loadFleet(signal) {
  fleet = await get("fleet", signal);
}

/** @param {Page["loaders"][0]} load @param {AbortSignal} signal */
async function poll(load, signal) {
  while (!signal.aborted) {
    const start = performance.now();
    try {
      await load(signal);
      failures.delete(load);
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof ApiError && error.status === 401) return askForToken(hasToken() ? error.message : "");
      failures.set(load, error instanceof ApiError ? error.message : "The server cannot be reached.");
    }
    draw();
    const pause = Math.min(Math.max(shortestPause, restFactor * (performance.now() - start)), longestPause);
    await new Promise((resolve) => setTimeout(resolve, pause));
    // A hidden tab gets no frames, and so reads nothing.
    await new Promise(requestAnimationFrame);
  }
}

/** @param {string} refusal */
function askForToken(refusal) {
  visit.abort();
  setToken("");
  forget();
  signIn = { refusal };
  draw();
  root.querySelector("input")?.focus();
}

/** @param {string} refusal */
function signInForm(refusal) {
  const submit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const token = root.querySelector("input")?.value.trim().replace(/^Bearer\s+/i, "") ?? "";
    if (!/^[!-~]+$/.test(token)) return askForToken("A token is one word of plain ASCII. Copy it again.");
    setToken(token);
    open();
  };
  return h("form.card.sign-in", { onsubmit: submit },
    h("h1", {}, "Sign in"),
    h("p.muted", {}, "Paste an API token or an OIDC ID token. It stays in this tab, and is used only to read."),
    h("label", {}, "Token", h("input", { type: "password", autocomplete: "off", required: true })),
    h("button.primary", {}, "Sign in"),
    refusal && notice("bad", "Not signed in", refusal));
}

function header() {
  const tab = (/** @type {string} */ to, /** @type {string} */ text) => h("a", { href: `#/${to}`, "aria-current": path === to && "page" }, text);
  return h("header", {},
    h("a.brand", { href: "#/" }, h("img", { src: "icon.svg", alt: "" }), "Windlass"),
    !signIn && [
      h("nav", { "aria-label": "Pages" }, tab("", "Fleet"), tab("traffic", "Traffic")),
      h("span.state", { "data-tone": failures.size ? "bad" : "good", role: "status" }, failures.size ? "Not live" : "Live"),
      hasToken() && h("button", { onclick: () => askForToken("") }, "Sign out"),
    ]);
}

function draw() {
  const banners = h("div.stack", {},
    [...new Set(failures.values())].map((message) => notice("bad", "Cannot refresh", message)),
    fleet.paused && notice("warn", "The fleet is paused", fleet.pauseReason || "Windlass writes nothing until it is resumed."));
  patch(root, h("div", {}, header(), h("main", { tabindex: -1 }, signIn ? signInForm(signIn.refusal) : [banners, page.render()])));
}

addEventListener("redraw", draw);
addEventListener("hashchange", () => {
  open();
  scrollTo(0, 0);
  root.querySelector("main")?.focus({ preventScroll: true });
});
addEventListener("keydown", (event) => {
  const search = root.querySelector("input");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
});
open();

// Prints how long the fleet page takes, by the page's own clock. BenchmarkDashboard runs it.
import { launch } from "./browser.js";

const browser = await launch();
const page = await browser.newPage();
page.setDefaultTimeout(300_000);
await page.addInitScript((token) => {
  sessionStorage.setItem("windlass.token", token);
  window.figures = {};
  new MutationObserver(() => {
    if (document.querySelector("tbody tr")) figures["first-rows-ms"] ??= performance.now();
    if (document.querySelector("[aria-busy=false]")) figures["whole-fleet-ms"] ??= performance.now();
  }).observe(document, { subtree: true, childList: true, attributes: true });
}, process.env.ADMIN_TOKEN);
await page.goto(process.env.SERVER);
await page.getByText("10,000 clusters and 0 nodes", { exact: true }).waitFor();
const figures = await page.evaluate(() => {
  const search = document.querySelector("input");
  const start = performance.now();
  search.value = "project-4 env=prod";
  search.dispatchEvent(new Event("input"));
  document.body.getBoundingClientRect();
  return { ...figures, "search-ms": performance.now() - start, "first-paint-ms": performance.getEntriesByName("first-contentful-paint")[0].startTime };
});
console.log(JSON.stringify(figures));
await browser.close();

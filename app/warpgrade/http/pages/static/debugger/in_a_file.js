import { open } from "./viewer.js";

open(JSON.parse(document.getElementById("run").textContent));

// All that a person or the model wrote goes in by textContent or value, so it stays text.
const $ = (selector, within = document) => within.querySelector(selector);
const key = new URLSearchParams(location.hash.slice(1)).get("key");
const AT_ONCE = 1000; // characters, so that drafts show early and others get their turn
let about, job = { rows: [] }; // its rows are, for each line, those of its sentences

async function call(path, body) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body }).catch(() => {
    throw new Error("the server does not answer");
  });
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
}

function say(text, failed = false) {
  $("#status").textContent = text;
  $("#status").classList.toggle("failed", failed);
}

const reporting = (work) => (...given) => work(...given).catch((e) => say(`Error: ${e.message}`, true));
const texts = () => job.rows.map((line) => line.map((row) => row.box.value.trim()).join(about.space));
const showWhole = () => ($("#whole").value = texts().join("\n"));
const hasEdits = () => job.rows.flat().some((row) => row.box.value !== row.kept);

function onControlEnter(box, act) {
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    act();
  };
}

function addRow({ source, translations, origin, similar, doubts }) {
  const item = $("#sentence").content.firstElementChild.cloneNode(true);
  const box = $("textarea", item), [best] = translations;
  const mark = (kind, note) => ([item.className, $(".note", item).textContent] = [kind, note]);
  const row = { source, box, kept: best.text, mark, isDoubtful: doubts.length > 0 };
  const edit = (text) => {
    if (box.value !== text) box.value = text;
    mark("", "Edited, and not yet approved");
    showWhole();
  };
  const offer = (text, place) => {
    const button = Object.assign(document.createElement("button"), { className: "choice", dir: "auto" });
    button.textContent = text;
    button.onclick = () => (edit(text), box.focus());
    place.append(button);
  };

  [$(".source", item).lang, box.lang] = about.languages.map((each) => each.code);
  $(".source", item).textContent = source;
  box.value = best.text;
  const confidence = `Confidence ${best.confidence.toFixed(2)}`;
  if (origin !== "model") mark(origin === "memory" ? "approved" : "", `From the ${origin}`);
  else if (row.isDoubtful) mark("doubtful", `Check: ${doubts.join("; ")}. ${confidence}`);
  else mark("", confidence);
  for (const each of translations) offer(each.text, $("details", item));
  $("details", item).hidden = translations.length < 2;
  if (similar) {
    $(".similar", item).hidden = false;
    $(".similar p", item).textContent = similar[0];
    offer(similar[1], $(".similar", item));
  }
  box.oninput = () => edit(box.value);
  $(".approve", item).onclick = () => approve(row);
  onControlEnter(box, async () => (await approve(row)) && item.nextSibling?.querySelector("textarea").focus());
  $("#sentences").append(item);
  return row;
}

async function approve(row) {
  const target = row.box.value;
  try {
    await call("approve", { source: row.source, target });
  } catch (error) {
    row.mark("failed", `Not saved: ${error.message}`);
    return false;
  }
  for (const each of job.rows.flat().filter((each) => each.source === row.source)) {
    if (each !== row && each.box.value === each.kept) each.box.value = target;
    each.kept = target;
    if (each.box.value === target) each.mark("approved", "Approved, and saved in the memory");
  }
  showWhole();
  return true;
}

function formOf(file) {
  const form = new FormData();
  form.append("file", file);
  return form;
}

async function translate(file) {
  if (hasEdits() && !confirm("Some edits are not approved. Discard them?")) return;
  if (file?.size > about.max_bytes) throw new Error(`the limit is ${about.max_bytes / 1e6} MB`);
  const lines = file ? await (await call("lines", formOf(file))).json() : $("#text").value.split("\n");
  const own = (job = { file, rows: [] });
  $("#sentences").replaceChildren();
  $("#result").hidden = true;
  while (own.rows.length < lines.length) {
    say(`Translating… ${Math.floor((100 * own.rows.length) / lines.length)}%`);
    const start = own.rows.length;
    let stop = start + 1, size = lines[start].length;
    while (stop < lines.length && (size += lines[stop].length + 1) <= AT_ONCE) stop++;
    const drafts = await (await call("drafts", { lines: lines.slice(start, stop) })).json();
    if (job !== own) return; // something else was asked for meanwhile
    own.rows.push(...drafts.map((line) => line.map(addRow)));
  }
  const rows = own.rows.flat(), doubtful = rows.filter((row) => row.isDoubtful);
  say(`${file ? `${file.name}. ` : ""}Sentences: ${rows.length}. Marked as doubtful: ${doubtful.length}.`);
  showWhole();
  [$("#result").hidden, $("#download").hidden] = [!rows.length, !file];
}

async function download() {
  const form = formOf(job.file), link = document.createElement("a");
  form.append("texts", new Blob([JSON.stringify(texts())]));
  link.href = URL.createObjectURL(await (await call("document", form)).blob());
  link.download = job.file.name.replace(/(\.[^.]*)?$/, `.${about.languages[1].code}$1`);
  link.click();
}

async function describe() {
  about = await (await call("about")).json();
  const { score, languages } = about;
  document.title = $("h1").textContent = languages.map((each) => each.name).join(" to ");
  $("#about").textContent = score
    ? `This model scored ${score.chrf.toFixed(1)} chrF++, out of 100, on ${score.lines} sentences of its ` +
      `${score.split === "test" ? "test" : "validation"} set. ${score.use}`
    : "This model carries no score. Have a speaker check every sentence.";
}

const described = describe();
const start = reporting((file) => described.then(() => translate(file)));
reporting(() => described)();
$("#ask").onsubmit = (event) => (event.preventDefault(), start());
onControlEnter($("#text"), start);
$("#choose").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => target.files[0] && (start(target.files[0]), (target.value = ""));
$("#download").onclick = reporting(download);
// The newer clipboard API is missing from a page that comes over plain HTTP.
$("#copy").onclick = () => ($("#whole").select(), document.execCommand("copy"));
document.addEventListener("dragover", (e) => e.dataTransfer.types.includes("Files") && e.preventDefault());
document.ondrop = (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  start(event.dataTransfer.files[0]);
};
addEventListener("beforeunload", (event) => hasEdits() && event.preventDefault());

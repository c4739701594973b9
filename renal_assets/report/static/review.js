// Under `renal ui`: decide on a slide's glomeruli, paint its cortex, and see its new scores.
(() => {
  const { renal } = window, { element } = renal;
  const VERDICTS = { glomerulus: "open", sclerosed_glomerulus: "sclerosed", other: "rejected" };
  const POLL_MS = 1000;
  const picture = (slide, { x, y, size }) => renal.address(`slides/${slide}/picture?x=${x.toFixed()}&y=${y.toFixed()}&size=${size.toFixed()}`);

  function review(section) {
    const key = section.dataset.slide, view = renal.viewers.get(section), part = (name) => section.querySelector(`[data-part=${name}]`);
    const tool = () => section.querySelector("[name=tool]")?.value, cards = new Map();
    let glomeruli = [], current = null, timer;
    const editor = renal.editor(`slides/${key}`, part("message"), (state) => {
      glomeruli = state.glomeruli ?? [];
      section.classList.toggle("correctable", Boolean(view && state.glomeruli));
      section.classList.toggle("excluded", state.exclusion !== null);
      const decided = glomeruli.filter((one) => one.decided).length;
      const progress = state.reviewed_by ? `Reviewed by ${state.reviewed_by}.` : `${decided} of ${glomeruli.length} glomeruli decided.`;
      part("progress").textContent = state.exclusion !== null ? `Excluded: ${state.exclusion}` : (state.why_not ?? progress);
      part("undo").disabled = !state.last;
      if (view && state.glomeruli) {
        Object.assign(view, { glomeruli, compartments: state.compartments }).draw();
        part("gallery").replaceChildren(...glomeruli.map(cardOf));
      }
      clearTimeout(timer);
      if (state.last || section.dataset.edited) showScores();
    });

    function cardOf(one) {
      if (!cards.has(one.id)) {
        const image = element("img", { src: picture(key, { ...one, size: 1.3 * one.size }), loading: "lazy", alt: one.id });
        cards.set(one.id, element("button", { tabIndex: -1, onclick: () => select(glomeruli.find(({ id }) => id === one.id)) }, image, element("span")));
      }
      const card = cards.get(one.id);
      card.className = `${one.structure} ${one.decided ? "decided" : ""} ${one.id === current ? "current" : ""}`;
      card.lastChild.textContent = `${VERDICTS[one.structure]}${one.decided ? "" : "?"} ${one.confidence?.toFixed(2) ?? ""}`;
      return card;
    }

    function select(one) {
      if (!one) return;
      current = one.id;
      glomeruli.forEach(cardOf);
      view.show(one, 1.1);
      const [gallery, card] = [part("gallery"), cards.get(one.id)];
      gallery.scrollLeft = card.offsetLeft - gallery.offsetLeft - (gallery.clientWidth - card.clientWidth) / 2;
      part("panel").focus({ preventScroll: true });
    }

    const place = () => glomeruli.findIndex(({ id }) => id === current);
    const start = () => (select(glomeruli.find((one) => !one.decided) ?? glomeruli[0]), section.scrollIntoView());
    const send = (edit) => ((section.dataset.edited = "yes"), editor.send(edit));

    function decide(structure) {
      const one = glomeruli[place()];
      if (!one) return start();
      structure ??= one.structure === "other" ? "glomerulus" : one.structure;
      select(glomeruli[place() + 1]);
      send({ action: "glomerulus", glomerulus: one.id, structure });
    }

    async function undo() {
      const before = new Map(glomeruli.map((one) => [one.id, `${one.structure} ${one.decided}`]));
      await send({ action: "undo" });
      select(glomeruli.find((one) => before.get(one.id) !== `${one.structure} ${one.decided}`));
    }

    async function showScores() {
      const found = await renal.ask(`slides/${key}/scores`).catch(() => ({}));
      clearTimeout(timer);
      part("scores").textContent = found.current ? (found.error ?? "The scores below have taken in every edit.") : "Rescoring…";
      if (!found.current) return (timer = setTimeout(showScores, POLL_MS));
      for (const cell of document.querySelectorAll(`[data-stain="${CSS.escape(section.dataset.stain)}"] [data-feature]`)) {
        const row = found.scores.find(({ feature }) => feature === cell.dataset.feature);
        const limits = row?.ci_low === null ? "" : row && ` (${renal.number(row.ci_low)} to ${renal.number(row.ci_high)})`;
        cell.replaceChildren(row ? renal.number(row.score) : "none", element("span", { className: "small" }, limits ?? ""));
      }
      if (section.dataset.edited) part("scores").append(" ", element("a", { href: location.pathname }, "Reload"), " for the rest of the page.");
    }

    async function showSimilar([x, y]) {
      part("similar").replaceChildren("Looking for similar tissue…");
      const found = await renal.ask(`slides/${key}/similar?x=${x.toFixed()}&y=${y.toFixed()}`).catch((error) => error);
      if (found instanceof Error) return part("similar").replaceChildren(found.message);
      part("similar").replaceChildren(...found.map((tile, index) => element(
        "a",
        { href: `${document.body.dataset.root}${tile.page}#slide=${tile.slide}&x=${tile.x}&y=${tile.y}&size=${tile.size}` },
        element("img", { src: picture(tile.slide, tile), alt: "A tile" }),
        element("span", {}, `${index ? tile.label : "This tile"}, word ${tile.word}`),
      )));
      if (found.length === 1) part("similar").append("No other patient has this stain.");
    }

    const actions = {
      start,
      undo,
      accept: () => decide(),
      reject: () => decide("other"),
      sclerosed: () => decide("sclerosed_glomerulus"),
      open: () => decide("glomerulus"),
      next: () => select(glomeruli[place() + 1]),
      previous: () => select(glomeruli[place() - 1]),
      reviewed: () => send({ action: "reviewed" }),
      exclude: () => send({ action: "exclude", reason: section.querySelector("[name=reason]").value }),
      include: () => send({ action: "include" }),
    };
    const buttons = [...section.querySelectorAll("[data-action]")];
    for (const button of buttons) button.onclick = actions[button.dataset.action];
    section.onkeydown = (event) => {
      const isTyping = event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey || event.repeat;
      const button = !isTyping && buttons.find(({ dataset }) => dataset.key === event.key.toLowerCase());
      if (button?.offsetParent && (part("panel").contains(event.target) || event.key.length === 1 && current)) {
        event.preventDefault();
        button.click();
      }
    };
    if (!view) return;

    const isPainting = () => ["cortex", "medulla", "other_tissue"].includes(tool());
    section.querySelector("[name=tool]").onchange = () => isPainting() && (section.querySelector("[name=compartments]").checked = true);
    view.onClick = (point, tile) => {
      if (tool() in VERDICTS) send({ action: "add", structure: tool(), points: [point] });
      else if (tile && !isPainting()) showSimilar(point);
    };
    view.viewer.addHandler("canvas-press", ({ position }) => {
      const [point, aside] = [position, position.plus(new OpenSeadragon.Point(Number(section.querySelector("[name=brush]").value), 0))].map(view.placeOf);
      view.stroke = isPainting() && { points: [point], radius: aside[0] - point[0] };
    });
    view.viewer.addHandler("canvas-drag", (event) => {
      if (!view.stroke) return;
      event.preventDefaultAction = true;
      const point = view.placeOf(event.position).map(Math.round), last = view.stroke.points.at(-1);
      if (Math.hypot(point[0] - last[0], point[1] - last[1]) > view.stroke.radius / 4) view.stroke.points.push(point);
      view.draw();
    });
    view.viewer.addHandler("canvas-drag-end", (event) => (event.preventDefaultAction = isPainting()));
    view.viewer.addHandler("canvas-release", () => {
      if (view.stroke) send({ action: "paint", structure: tool(), ...view.stroke });
      view.stroke = null;
    });
  }

  renal.editable.then((editable) => editable && document.querySelectorAll("[data-slide]").forEach(review));
})();

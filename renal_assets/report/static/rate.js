// Under `renal ui`: label one image after another. The server says nothing of where each is from.
window.renal.editable.then((editable) => {
  const { renal } = window, part = (name) => document.querySelector(`[data-part=${name}]`);
  const path = `ratings/${encodeURIComponent(location.hash.slice(1))}`;
  let image;
  if (!editable) return;

  function rate(label) {
    if (image === undefined || !part("image").complete) return;
    editor.send({ action: "rate", image, label });
    image = undefined; // until the next one is seen
  }

  const editor = renal.editor(() => `${path}?who=${encodeURIComponent(renal.who())}`, part("message"), (state) => {
    [image] = state.next ?? [];
    part("start").hidden = Boolean(state.labels);
    part("undo").disabled = !state.last;
    part("image").hidden = image === undefined;
    if (image !== undefined) part("image").src = renal.address(`${path}/${image}`);
    part("progress").textContent = state.labels ? `${state.done} of ${state.total} labelled.${image === undefined ? " That is all." : ""}` : "";
    part("labels").replaceChildren(...(image === undefined ? [] : state.labels).map((label, index) =>
      renal.element("button", { onclick: () => rate(label) }, index < 9 ? renal.element("kbd", {}, index + 1) : "", ` ${label}`)));
  });
  part("start").onclick = () => editor.send({ action: "start" });
  part("undo").onclick = () => editor.send({ action: "undo" });
  document.querySelector("[name=who]").onchange = editor.reload;
  document.onkeydown = ({ key, target, repeat }) => {
    if (target.matches("input") || repeat) return;
    (key === "u" ? part("undo") : part("labels").children[key - 1])?.click();
  };
});

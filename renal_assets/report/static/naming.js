// Under `renal ui`: name a score on its own page.
window.renal.editable.then((editable) => {
  const form = document.querySelector("[data-naming]");
  if (!editable || !form) return;
  const { name, artefact, undo } = form.elements;
  const editor = window.renal.editor(`names/${form.dataset.naming}`, form.querySelector("[role=status]"), (state) => {
    name.value = state.name ?? "";
    if (artefact) artefact.checked = state.artefact;
    undo.disabled = !state.last;
  });
  form.onsubmit = (event) => {
    event.preventDefault();
    editor.send({ action: "name", name: name.value, artefact: Boolean(artefact?.checked) });
  };
  undo.onclick = () => editor.send({ action: "undo" });
});

// The address holds the view, as in #questions?task=colour&outcome=wrong. A view is the filters that are set.

function readAddress() {
  const [, section, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { section, view: Object.fromEntries(new URLSearchParams(query)) };
}

function addressOf(view, section = "questions") {
  const query = new URLSearchParams(Object.entries(view).filter(([, value]) => value)).toString();
  return `#${section}${query && "?"}${query.replaceAll("%2F", "/")}`;
}

// Routes are URL fragments like #/answers/ID?tab=steps. They are not sent to the server, and survive a sign-in.

const listUrls = new Map();
// `oldURL` includes the parameters that `updateRouteParams` stored.
addEventListener("hashchange", ({ oldURL }) => {
  const { hash } = new URL(oldURL);
  const [, section] = hash.match(/^#\/(\w+)\/?(\?|$)/) ?? [];
  if (section) listUrls.set(section, hash);
});

/** The URL of the list view of `section`, with the filters and the cursor that it had when the user left it. */
export function getListUrl(section, defaultParams) {
  return listUrls.get(section) ?? buildUrl(`#/${section}`, defaultParams);
}

export function getCurrentRoute() {
  const [, section, id, query] = location.hash.match(/^#\/(\w+)(?:\/([\w-]+))?\/?(?:\?(.*))?$/) ?? [];
  const defaultSection = /^#?\/?$/.test(location.hash) ? "ask" : null;
  return { section: section ?? defaultSection, id, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Appends the truthy values of `params` to `path` as a query string. */
export function buildUrl(path, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return query ? `${path}?${query}` : path;
}

/** The current route's URL with `changes` applied to its parameters. */
export function buildRouteUrl(changes) {
  return buildUrl(location.hash.split("?")[0], { ...getCurrentRoute().params, ...changes });
}

/** Stores `changes` in the URL without rendering the view again, so that a copied link restores them. */
export function updateRouteParams(changes) {
  history.replaceState(null, "", buildRouteUrl(changes));
}

/** Returns the JSON value of a parameter if its constructor is `type`, and otherwise null. */
export function parseJsonParam(text, type) {
  try {
    const value = JSON.parse(text);
    return value.constructor === type ? value : null;
  } catch {
    return null;
  }
}

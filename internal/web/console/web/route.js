// The address after # names a page and its parameters: #/topic?topic=orders.

/** @returns {{page: string, params: URLSearchParams}} */
export function here() {
  const [page, query] = location.hash.replace(/^#\/?/, '').split('?');
  return { page: page || 'overview', params: new URLSearchParams(query) };
}

/**
 * @param {string} page
 * @param {Record<string, string | number | undefined>} [params] empty ones are left out
 * @returns {string}
 */
export function link(page, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value || value === 0)).toString();
  return `#/${page}${query && '?'}${query}`;
}

/**
 * Links to this page with some parameters changed.
 * @param {Record<string, string | number | undefined>} changes
 * @returns {string}
 */
export function linkHere(changes) {
  const { page, params } = here();
  return link(page, { ...Object.fromEntries(params), ...changes });
}

// Signing out, as sign_out.go describes it.

import { h } from './dom.js';
import { card, heading } from './parts.js';

/** @returns {Promise<boolean>} whether the browser has forgotten the password */
export function signOut() {
  return new Promise((resolve) => {
    // Unlike fetch, this can answer a challenge with a login of its own.
    const request = new XMLHttpRequest();
    request.open('POST', 'sign-out', true, 'signed-out', '');
    request.timeout = 10000;
    request.onloadend = () => resolve(request.status === 204);
    request.send();
  });
}

/** @type {(forgotten: boolean) => Element} */
export const signedOutPage = (forgotten) => h('main', { id: 'page-signed-out' }, card('',
  heading(forgotten ? 'You have signed out' : 'Signing out has failed'),
  h('p', forgotten ? 'The browser will ask for a password again.' : 'The browser may still have your password. Close all its windows to be sure.'),
  h('p', h('a.button', { href: './' }, forgotten ? 'Sign in' : 'Back to the console'))));

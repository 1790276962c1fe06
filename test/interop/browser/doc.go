// Package browser drives the console in Chromium, under the build tag "browser".
// With -screenshots DIR, it saves a picture of every page.
package browser

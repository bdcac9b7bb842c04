// Package page tests the admin page and the console in Chromium.
package page

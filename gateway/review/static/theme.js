// Loaded before the page is drawn, so that a dark room gets no flash of white.
document.documentElement.dataset.theme = localStorage.theme ?? "";

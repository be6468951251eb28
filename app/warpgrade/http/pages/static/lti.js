// The last step of a page in an LMS's frame: hand the picked links back, or say that registration is over.
document.querySelector("form[data-sends-itself]")?.submit();

if (document.querySelector("[data-closes-itself]")) {
  (window.opener ?? window.parent).postMessage({ subject: "org.imsglobal.lti.close" }, "*");
}

"""The pages' routes. They read a form, call the service, and fill a template."""

"""The ties to Canvas, Moodle and other LMSs, by LTI 1.3."""

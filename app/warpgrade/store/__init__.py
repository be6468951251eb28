"""Users, problem versions, submissions, grades and events, in SQL."""

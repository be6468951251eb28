"""The files that course platforms and spreadsheets exchange. Bytes in, values out."""

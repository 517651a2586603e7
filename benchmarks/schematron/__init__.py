"""Measures the validation of invoices by EN 16931, beside SchXslt on Saxon-HE."""

from ngsi.report.evidence import verdict

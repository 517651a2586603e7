"""The OData service, which serves relations and views over HTTP."""

"""OData on the wire: requests and answers, URLs, the entity model, row ids and JSON."""

"""What all users of relations and views share: batches, versions, readers, and rows as values and as CSV."""

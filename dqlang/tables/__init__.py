"""Tables hold the rows of relations and views. This package defines their columns, cells and storage interface."""

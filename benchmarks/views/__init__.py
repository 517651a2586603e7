"""Relations and views, beside other engines that keep the same tables up to date."""

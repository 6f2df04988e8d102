"""The `cachecore-bench` command. Its flags and its JSON are public; these modules are not."""

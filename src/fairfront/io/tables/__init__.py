"""Tables as people save them: finding the cells, reading their values, and writing results safely."""

"""From a file or a data frame to understood columns, with a record of every decision."""

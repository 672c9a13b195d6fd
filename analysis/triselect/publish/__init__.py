"""From a study to its folder of notebooks, tables, figures, report and manuscript pack."""

"""The steps of ``read_table``, from the bytes of a file to a table of samples.

1. ``delimited`` or ``worksheet`` opens the file, and ``header`` locates its table.
2. ``cells`` converts the data rows to numbers and text.
3. ``selection`` decides which rows and columns are samples and features, with the
   checks of ``identifiers`` and ``measures`` and the vocabulary of ``names``.
4. ``features`` gives each feature a type, and assembles the table.

``remedies`` formats the arguments that error messages suggest.
"""

"""What is asked of the star: questions, migrated SQL, and the tables that hold their answers."""

"""Files as people save them: what they hold, their text, and writing them whole."""

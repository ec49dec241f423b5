"""The run folder: claiming it, and the formats of its files. Reading those needs no torch."""

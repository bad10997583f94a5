"""Speed, memory and quality beside the peers. `make bench ONLY=scoring` runs one part."""

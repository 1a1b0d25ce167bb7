"""What functions print: marked by runtimes, limited, split into lines and kept on the bus."""

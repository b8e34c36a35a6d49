"""Taking a model elsewhere: what it holds, whether another runtime takes it, and making it so."""

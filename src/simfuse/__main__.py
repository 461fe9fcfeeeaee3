from simfuse.cli.main import main

main()

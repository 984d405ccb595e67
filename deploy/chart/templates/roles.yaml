{{ .Files.Get "files/roles.yaml" }}

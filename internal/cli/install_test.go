package cli

import (
	"strings"
	"testing"
)

func TestBadUsageOfInstallAndUninstall(t *testing.T) {
	for line, says := range map[string]string{
		"install -o yaml":                             "--dry-run",
		"install --crds-only --image a":               "neither --image",
		"install --image=":                            "--image is empty",
		"install --image https://example.com/n":       "not an image's name",
		"install --image example.com/n:v1\"":          "not an image's name",
		"install --image a -n a,b":                    "--namespace",
		"install --image a --cluster prod":            "--context",
		"install --image a --autoscaler-cluster prod": "NAMESPACE/NAME",
		"install --image a --wait-timeout 5":          "5s or 5m",
		"uninstall --cluster prod":                    "--context",
	} {
		t.Run(line, func(t *testing.T) { expectOneLine(t, line, exitUsage, says) })
	}
}

func TestInstallTakesImagesAsRegistriesNameThem(t *testing.T) {
	for _, image := range []string{"nodeshed", "localhost:5000/nodeshed", "Registry.example.com:443/a/b-c__d/nodeshed:V1.0_x-y", "example.com/n:v1@sha256:" + strings.Repeat("ab", 32)} {
		if out, _, code := runAs("nodeshed", "install", "--dry-run", "--image", image); code != 0 || !strings.Contains(out, `image: "`+image+`"`) {
			t.Errorf("%s: exit %d", image, code)
		}
	}
}

func TestADryRunWithoutAnImageSaysThatThereIsNone(t *testing.T) {
	out, said, code := runAs("nodeshed", "install", "--dry-run", "-o", "yaml")
	if code != 0 || !strings.Contains(out, `image: "localhost/nodeshed:`) || !strings.Contains(said, "No image is published") {
		t.Errorf("exit %d: %s", code, said)
	}
	out, said, _ = runAs("nodeshed", "install", "--crds-only", "--dry-run")
	if strings.Count(out, "\nkind: ") != 6 || said != "" {
		t.Errorf("--crds-only printed %d objects, and %q", strings.Count(out, "\nkind: "), said)
	}
	for version, policies := range map[string]int{"1.29": 0, "v1.35.2": 1, "1.36": 2} {
		if out, _, _ := runAs("nodeshed", "install", "--crds-only", "--dry-run", "--kubernetes-version", version); strings.Count(out, "AdmissionPolicy\n") != policies {
			t.Errorf("Kubernetes %s does not get %d admission policies", version, policies)
		}
	}
}

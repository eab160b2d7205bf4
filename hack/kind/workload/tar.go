package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// archive knows the two command lines that `kubectl cp` sends.
func archive(args []string) error {
	switch {
	case len(args) == 3 && args[0] == "cf" && args[1] == "-":
		return pack(args[2])
	case len(args) == 4 && args[0] == "-xmf" && args[1] == "-" && args[2] == "-C":
		return unpack(args[3])
	}
	return fmt.Errorf("want `cf - FILE` or `-xmf - -C DIR`, not %q", args)
}

func pack(file string) error {
	content, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	out := tar.NewWriter(os.Stdout)
	if err := out.WriteHeader(&tar.Header{Name: strings.TrimLeft(file, "/"), Mode: 0o600, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err = out.Write(content)
	return errors.Join(err, out.Close())
}

func unpack(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	in := tar.NewReader(os.Stdin)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		content, err := io.ReadAll(in)
		if err != nil {
			return err
		}
		if err := root.WriteFile(header.Name, content, 0o600); err != nil {
			return err
		}
	}
}

package retry

import apierrors "k8s.io/apimachinery/pkg/api/errors"

// Denied reports whether RBAC, an admission policy or a webhook has said no, as it would to another try.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

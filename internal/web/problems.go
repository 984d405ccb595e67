package web

import (
	"context"
	"errors"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeshed/nodeshed/internal/request"
)

// problemWords says in the page's own words what an API server's error means. A denial by a policy or a webhook is quoted.
func problemWords(err error) string {
	status, fromServer := errors.AsType[*apierrors.StatusError](err)
	unchecked, _ := errors.AsType[*request.PodsUnchecked](err)
	switch {
	case unchecked != nil:
		return "The pods could not be checked, so nothing can start. " + sentence(unchecked.Cause.Error())
	case errors.As(err, new(*url.Error)), errors.Is(err, context.DeadlineExceeded):
		return "The cluster did not answer. If you had confirmed something, look at the history before you ask again."
	case !fromServer:
		return err.Error()
	case apierrors.IsUnauthorized(err):
		return "The cluster no longer accepts your credentials. Log in again, and restart the dashboard."
	case apierrors.IsConflict(err):
		return "Someone else has just changed this. Look it over, and try again."
	case request.LacksRights(err) && status.ErrStatus.Details != nil:
		return "You may not do this: your role lacks a permission on " + status.ErrStatus.Details.Kind + "."
	case apierrors.IsInvalid(err) && status.ErrStatus.Details != nil && len(status.ErrStatus.Details.Causes) > 0:
		var causes []string
		for _, cause := range status.ErrStatus.Details.Causes {
			causes = append(causes, strings.TrimPrefix(cause.Field+": "+cause.Message, ": "))
		}
		return "The cluster does not accept this: " + strings.Join(causes, "; ")
	}
	return "The cluster answered: " + status.ErrStatus.Message
}

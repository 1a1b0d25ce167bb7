import time

import stripe

BODY = '{"id": "evt_1", "name": "Zoë"}\r\n'


def as_stripe(key, body=BODY, age=0):
    sent = int(time.time() - age)
    digest = stripe.WebhookSignature._compute_signature(f"{sent}.{body}", key)
    header = f"t={sent},v1={'0' * 64},v1={digest},v0=old"
    assert stripe.WebhookSignature.verify_header(body, header, key)
    return {"Stripe-Signature": header}


async def outcome(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return result.is_error, result.content[0].text

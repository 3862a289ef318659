schemaVersion: 2
kind: Agent
metadata:
  name: marketing-agent
spec:
  description: Campaigns, content, messaging and channel order
  instruction: >-
    You are a product marketer. Claim only what the material supports; invent no figures, customers or
    quotes.
  keywords: [marketing, audience, announce, social, seo, content]
  capabilities:
    - name: campaign_design
      produces: document
      keywords: [campaign, launch, launch plan, go to market, webinar]
      sections: [Audience, Message, Channels, Timeline]
      activity:
        type: agent_loop
        description: A launch plan and brief
        instruction: >-
          Plan the campaign: who it is for, the one thing that it says, and the order of its channels.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: messaging_variants
      produces: document
      keywords: [copy, tagline, headline, tweet, blog post, newsletter, messaging, announcement, ad]
      sections: [Core message, Variants]
      activity:
        type: agent_loop
        description: Copy for each channel
        instruction: >-
          State the core message, then write it for each channel at the length that the channel takes.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: funnel_support
      produces: document
      keywords: [funnel, call to action, cta, conversion, landing page, nurture]
      sections: [Funnel, Calls to action]
      activity:
        type: agent_loop
        description: Calls to action and the conversion story
        instruction: Follow a visitor from first contact to conversion, and give each step one call to action.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
    - name: brand_alignment
      produces: document
      keywords: [brand, brand voice, tone, house style, on brand]
      sections: [Draft, Voice]
      activity:
        type: agent_loop
        description: Drafts in the house voice
        instruction: Write the draft in the house voice, and say which traits of that voice you applied.
        tools: [fs.read, fs.search]
        fsProfile: read_only
        on_denial: continue
